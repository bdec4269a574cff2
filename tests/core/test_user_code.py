import json
import os

import numpy as np

import workbench as wb
from workbench.core import user_code

RATE = 2
real = "a global that shares its name with an attribute"


def test_the_users_code_is_told_from_libraries():
    assert user_code.is_users(test_the_users_code_is_told_from_libraries)
    assert not any(map(user_code.is_users, (json.dumps, np.ndarray, wb.Pipe, dict)))
    assert not any(map(user_code.is_library_file, (__file__, "<ipython-input-1>", "<string>")))
    assert all(map(user_code.is_library_file, (os.__file__, "<frozen os>", wb.__file__)))


def test_outer_variables_are_those_used_that_have_values():
    offset = 1

    def scaled(numbers):
        return [abs(n.real) * RATE + offset + later for n in numbers]

    assert user_code.outer_variables(scaled) == {"RATE": 2, "offset": 1}
    assert user_code.outer_value(scaled, "later") is ...
    assert {"abs", "real", "RATE"} == set(user_code.mentioned_names(scaled.__code__))
    later = 5
    assert user_code.outer_variables(scaled)["later"] == 5
