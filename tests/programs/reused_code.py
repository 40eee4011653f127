"""Code is freed and its memory reused. Each caller's name says which tag its callee has."""

import random
import time


def run(tag):
    for file in f"{tag}.py", f"{'folder/' * 40}{tag}.py", f"Größe/漢字/{tag}.py":
        exec(compile("for i in range(9000): pass", file, "exec"), {})
    for name in f"generated_serializer_for_message_{tag}", f"größe_{tag}":
        scope = {}
        exec(f"def {name}():\n    for i in range(20000): pass", scope)
        scope.pop(name)()


def expect_a():
    run("alpha")


def expect_b():
    run("bravo")


while time.process_time() < 0.6:
    random.choice((expect_a, expect_b))()
