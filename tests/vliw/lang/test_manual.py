import re
from pathlib import Path

import pytest

PAGES = [Path(__file__).parents[3] / "docs" / name for name in ("vliw-language.md", "vliw-running.md")]
EXAMPLES = [example for page in PAGES for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_run(example):
    exec(example, {})
