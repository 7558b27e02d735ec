"""Calls GitHub as any script would. In the sandbox, the token is a placeholder."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

token = os.environ["GITHUB_TOKEN"]


def get(path: str) -> Any:
    headers = {"Authorization": f"Bearer {token}"}
    return json.load(urlopen(Request(f"https://api.github.com{path}", headers=headers)))


print("the token that I have:", token)
print("GitHub knows me as:", get("/user")["login"])
try:
    print("my repositories:", get("/user/repos"))
except HTTPError as refusal:
    print("my repositories:", refusal)
