"""The dashboard: what it serves and to whom, and its pages in headless Chromium."""

import html
import json
import os
import re
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from fake_runs import fake_run
from rigs import ON_POLICY
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo import api
from rl_zoo.config.spec import DashboardSpec
from rl_zoo.workflows.dashboard.server import make_app, open_server

MARKUP = "<img src=x onerror=document.title=1>名前 שלום"
RUN = "run?run=a2c/CartPole-v1_1"


def client_of(**options):
    return make_app(DashboardSpec(**options)).test_client()


def charts_of(response):
    charts = [json.loads(html.unescape(text)) for text in re.findall('data-chart="([^"]*)"', response.text)]
    return {(chart["title"], chart["x_label"]): chart["lines"] for chart in charts}


def files_and_times():
    return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("options", "header", "status"),
    [
        ({}, "localhost:8650", 200),
        ({}, "[::1]:1", 200),
        ({}, "other.example", 400),
        ({}, "127.0.0.1.other.example", 400),
        ({}, "192.0.2.1", 400),
        ({"allow_host": ("Proxy.example",)}, "proxy.example:443", 200),
        ({"host": "0.0.0.0"}, "192.0.2.1:8650", 200),
        ({"host": "0.0.0.0"}, "other.example", 400),
    ],
)
def test_only_known_host_names_are_answered(options, header, status):
    fake_run(1, seed=0)
    response = client_of(**options).get("/", headers={"Host": header})  # No socket is opened.
    assert (response.status_code, "CartPole" in response.text) == (status, status == 200)


def test_only_run_files_under_the_folder_are_served_and_nothing_is_written():
    run = fake_run(1, seed=0)
    outside = fake_run(1, seed=0, root="outside").absolute()
    (run / "videos").mkdir()
    (run / "videos/a #1.mp4").write_bytes(b"0123456789")
    (run / "videos/link.mp4").symlink_to(outside / "run.json")
    (run / "CartPole-v1.zip").touch()
    Path("logs/a2c/CartPole-v1_2").symlink_to(outside)
    (fake_run(1, seed=0) / "log.txt").symlink_to(outside / "run.json")
    before = files_and_times()
    client = client_of()

    [video] = re.findall('<video[^>]* src="([^"]*)"', client.get(RUN).text)
    assert client.get(html.unescape(video), headers={"Range": "bytes=2-4"}).data == b"234"
    assert client.get("/").text.count('name="run"') == 1
    for name in ("videos/link.mp4", "CartPole-v1.zip", "../../../outside/a2c/CartPole-v1_1/run.json"):
        assert client.get(f"file?run=a2c/CartPole-v1_1&name=a2c/CartPole-v1_1/{name}").status_code == 404
    for key in ("../outside/a2c/CartPole-v1_1", outside, "a2c/CartPole-v1_2", "a2c/CartPole-v1_3", "a2c", "%00"):
        assert client.get(f"run?run={key}").status_code == 404
    assert client.post("/").status_code == 405
    assert [client.get(page).status_code for page in ("compare", "studies")] == [200, 200]
    assert files_and_times() == before


def test_an_unfinished_seed_joins_the_curve_as_far_as_it_has_come():
    fake_run(10, seed=1)
    fake_run(20, seed=2)
    fake_run(60, seed=3, timesteps=50, status="interrupted")
    response = client_of().get("compare")
    [line] = charts_of(response)["Evaluations' score", "Steps"]
    assert (line["x"], line["y"], line["counts"]) == ([50, 100], [15, 15], [3, 2])
    assert (line["low"], line["high"]) == ([5, 10], [30, 20])
    assert ">15.00<" in response.text  # The final score is that of the finished runs.


def test_a_damaged_file_costs_only_its_part_of_a_page():
    (fake_run(1, seed=0) / "0.monitor.csv").write_text("nonsense\n")
    (fake_run(1, seed=1) / "run.json").write_text("{")
    (fake_run(1, seed=2) / "evaluations.npz").write_text("nonsense")
    fake_run(1, seed=3)
    client = client_of()
    pages = ["/", "compare", *(f"run?run=a2c/CartPole-v1_{number}" for number in (1, 2, 3))]
    assert [client.get(page).status_code for page in pages] == [200] * 5
    assert "Mean reward" in client.get(RUN).text


def test_a_long_run_is_drawn_from_few_points_of_its_true_moving_average():
    rewards = np.random.default_rng(0).normal(size=20_000).round(3)
    rows = "".join(f"{reward},1,{index}\n" for index, reward in enumerate(rewards))
    (fake_run(1, seed=0) / "0.monitor.csv").write_text('#{"t_start": 0}\nr,l,t\n' + rows)
    [line] = charts_of(client_of().get(RUN))["Training episodes' score", "Steps"]
    assert len(line["x"]) == 1000
    expected = [rewards[max(int(step) - 100, 0) : int(step)].mean() for step in line["x"]]
    np.testing.assert_allclose(line["y"], expected, atol=1e-5)


def test_a_study_shows_its_trials():
    study = api.tune(
        "ppo", "CartPole-v1", n_timesteps=64, n_trials=2, confirm_seeds=0, no_optim_plots=True, eval_episodes=1
    )
    client = client_of()
    [link] = re.findall('href="(study\\?[^"]*)"', client.get("studies").text)
    page = client.get(link)
    assert [line["x"] for line in charts_of(page)["Score", "Trial"]] == [[1], [0]]
    assert f"--like {study.path}/trials/{study.best_trial}/" in page.text
    assert "train/value_loss" in client.get(re.findall('href="(run\\?[^"]*)"', page.text)[0]).text


def test_a_port_that_is_taken_is_bad_input(zoo):
    fake_run(1, seed=0)
    with serving() as url:
        assert "--port 0 takes any free port" in zoo("dashboard --port", url.split(":")[2].strip("/"), status=2).err


# In a browser


@contextmanager
def serving():
    server = open_server(DashboardSpec(folder=str(Path("logs").absolute()), port=0))
    assert server.socket.getsockname()[0] == "127.0.0.1"
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        thread.join()


@pytest.fixture
def browser():
    """Whatever the page logs as an error, such as a request that its policy forbids, fails the test."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-dev-shm-usage", "window-size=1300,1600"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:  # Chromium will not start as root with its sandbox.
        options.add_argument("--no-sandbox")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.all = lambda selector: driver.find_elements(By.CSS_SELECTOR, selector)
        driver.until = lambda script: WebDriverWait(driver, 45, 0.1).until(lambda _: driver.execute_script(script))
        yield driver
        assert [entry for entry in driver.get_log("browser") if "CONNECTION_REFUSED" not in entry["message"]] == []


def test_runs_are_sorted_filtered_selected_and_compared_and_the_report_stands_alone(browser):
    for seed, score in enumerate([9, 100, 20]):
        fake_run(score, seed, name=MARKUP, note=MARKUP, hp={"gamma": 0.5})
    fake_run(1, seed=0, tags=["other"])
    with serving() as url:
        browser.get(url)
        next(button for button in browser.all("th button") if button.text == "Score").click()
        assert [link.text[-1] for link in browser.all("tbody a")] == ["2", "3", "1", "4"]
        browser.all("#filter")[0].send_keys("A2C onerror")
        assert browser.all("#count")[0].text == "3 of 4 runs"
        browser.all(".select-all")[0].click()
        browser.all("#compare")[0].click()
        assert browser.until("return document.querySelector('[data-drawn]')?.data.at(-1).y") == [21.5, 43]
        assert "seed 1 2 0" in browser.all("#Differences")[0].text

    browser.get(api.report().absolute().as_uri())
    browser.until("return document.querySelector('[data-drawn]')")
    webdriver.ActionChains(browser).move_to_element_with_offset(browser.all(".nsewdrag")[0], 200, 0).perform()
    hovered = browser.until("return document.querySelector('.hoverlayer').textContent")
    assert MARKUP in hovered
    assert MARKUP in browser.all(".legend button")[0].text
    assert not browser.all("img")


class Visit(BaseCallback):
    """Has the browser look at the run while it trains."""

    def __init__(self, visits):
        super().__init__()
        self.visits = visits

    def _on_step(self):
        self.visits.get(self.num_timesteps, lambda: None)()
        return True


def test_a_runs_page_follows_it_keeps_its_zoom_and_plays_its_video(browser):
    Path("logs").mkdir()
    loss_chart = (
        "[...document.querySelectorAll('[data-drawn]')].find((each) => each.dataset.chart.includes('value_loss'))"
    )

    def open_and_zoom():
        browser.get(url)
        assert browser.all(".status")[0].text == "running"
        browser.all("tbody a")[0].click()
        assert browser.until(f"return {loss_chart}?.data[0].x") == [128, 192]
        area = browser.execute_script(f"return {loss_chart}.querySelector('.nsewdrag')")
        webdriver.ActionChains(browser).drag_and_drop_by_offset(area, 80, 40).perform()
        assert browser.until(f"return {loss_chart}.layout.xaxis.autorange === false")

    with serving() as url:
        options = {"hyperparams": ON_POLICY | {"batch_size": 64}, "eval_episodes": 1, "note": MARKUP}
        run = api.train("ppo", "CartPole-v1", n_timesteps=320, callback=Visit({200: open_and_zoom}), **options)
        api.record_video(run, n_timesteps=5)
        browser.until("return document.querySelector('video')?.readyState")
        browser.until(f"return {loss_chart}.data[0].x.at(-1) === 320")
        assert browser.execute_script(f"return {loss_chart}.layout.xaxis.range[0]") > 150
        assert browser.all(".status")[0].text == "finished"
        assert MARKUP in browser.all("#Overview")[0].text
        assert "Finished 320 steps" in browser.all(".log")[0].text
        assert browser.until("const video = document.querySelector('video'); video.play(); return video.currentTime")
