"""The quick test of a settings file never takes what the schema refuses."""

import itertools
import json
import subprocess
import sys

from pydantic import ValidationError

from helpers import write
from preflight.core.span import Source
from preflight.engine.settings_file import is_plainly_valid
from preflight.engine.settings_schema import Override, SettingsFile
from preflight.sources.load import parse

KEYS = [*SettingsFile.model_fields, *Override.model_fields, "other"]
VALUES = ["a", "true", True, 1, 1.5, [], ["a"], [1], [["a"]], {}, {"a": "error"}, {"a": "Error"}, {"a": {}}, [{}]]


def is_valid(table):
    try:
        SettingsFile.model_validate(table)
    except ValidationError:
        return False
    return True


def test_it_agrees_with_the_schema():
    for key, value in itertools.product(KEYS, VALUES):
        for table in ({key: value}, {"overrides": [{key: value}]}, {"overrides": [{"paths": [], key: value}]}):
            assert is_plainly_valid(parse(Source("s", json.dumps(table)), "json").root) == is_valid(table), table


def test_valid_settings_do_not_load_pydantic():
    write("preflight.toml", 'target = "none"\nignore = ["mps"]\n[[overrides]]\npaths = ["a/**"]\nstrict = true')
    write("a.yaml", "lr: 0.1\nepochs: 3")
    code = "import sys, preflight; preflight.check('a.yaml'); print('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
