"""What an action mask does to a policy's logits, wherever they are computed."""

# As in sb3-contrib. exp of it is exactly 0, and unlike -infinity it leaves p log p at 0 too.
FORBIDDEN_LOGIT = -1e8
