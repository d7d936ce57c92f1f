"""Files and folders that neither a crash nor a rival process can break."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rl_zoo.runs.files import atomic_write, claim_folder, numbered_folders


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "best_model.zip"
    path.write_bytes(b"earlier")
    return path


def test_the_earlier_file_stays_while_a_new_one_is_written(path):
    with atomic_write(path) as file:
        file.write(b"half")
        file.flush()
        assert path.read_bytes() == b"earlier"


def test_a_failed_write_leaves_only_the_earlier_file(path):
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        file.flush()
        raise KeyboardInterrupt
    assert {item: item.read_bytes() for item in path.parent.iterdir()} == {path: b"earlier"}


def test_rivals_never_get_the_same_number(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        claimed = list(pool.map(lambda index: claim_folder(tmp_path, "Env-v0", with_uuid=index % 2), range(200)))
    found = numbered_folders(tmp_path, "Env-v0")
    assert {path for _, path in found} == set(claimed)
    assert len({number for number, _ in found}) == 200


def test_numbers_count_on_from_the_highest_of_that_env(tmp_path):
    for name in ("Env-v0_9", "Env-v0_10", "Env-v0_1_50", "OtherEnv-v0_70"):
        (tmp_path / name).mkdir()
    assert claim_folder(tmp_path, "Env-v0").name == "Env-v0_11"
