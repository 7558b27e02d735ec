"""Stands for generated code. It has no network and no secret."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen


def call(operation: str, **arguments: object) -> Any:
    url = f"{os.environ['HOTCELL_BROKER']}/{operation}"
    try:
        return json.load(urlopen(url, json.dumps(arguments).encode()))
    except HTTPError as refusal:
        return json.load(refusal)


order = call("get-order", order=17)["result"]
print("its customer's order:", order)
print("another's:", call("get-order", order=18)["error"])

print("a refund:", call("refund", order=17, cents=order["cents"])["state"])
again = call("refund", order=17, cents=order["cents"])
print("the same again:", again["state"], again["result"])
print("one more:", call("refund", order=17, cents=1)["error"])
