"""Audit a prompted LLM behind an OpenAI-style chat endpoint: python examples/prompted_llm.py

Set LLM_URL (such as http://127.0.0.1:8000/v1), LLM_MODEL and, if the server needs it, LLM_API_KEY.
From the command: model=examples.prompted_llm:PromptedLLM fallback=negative
"""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import urllib3

import cpfe_ray

PROMPT = "Is the sentiment of the user's text negative or positive? Answer with that word alone."
AT_ONCE = 8  # requests


class PromptedLLM:
    classes_ = ("negative", "positive")

    def __init__(self) -> None:
        self._url, self._model = os.environ["LLM_URL"], os.environ["LLM_MODEL"]
        # Answers are cached by `revision`, so it must hold all that could change them. Name a dated
        # model, as an alias such as "latest" changes in silence.
        self.revision = f"{self._model}: {PROMPT}"

    def predict(self, texts: list[str]) -> list[str]:
        key = os.environ.get("LLM_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        retries = urllib3.Retry(
            6, backoff_factor=0.5, status_forcelist=[429, 500, 502, 503], allowed_methods=None
        )
        http = urllib3.PoolManager(headers=headers, maxsize=AT_ONCE, retries=retries, timeout=60)
        with http, ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(lambda text: self._answer(http, text), texts))

    def _answer(self, http: urllib3.PoolManager, text: str) -> str:
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
        request = {"model": self._model, "messages": messages, "temperature": 0}
        response = http.request("POST", f"{self._url}/chat/completions", json=request)
        if response.status != 200:  # a fault of the service must not count as a wrong answer
            raise RuntimeError(f"the endpoint answered with status {response.status}")
        return response.json()["choices"][0]["message"]["content"]


if __name__ == "__main__":
    texts = files("cpfe_ray") / "demo" / "texts"
    platforms = {name: texts / f"{name}.csv" for name in ("films", "chat")}
    # An answer that names no class, such as a refusal, counts as the fallback.
    print(cpfe_ray.audit(platforms, "films", PromptedLLM(), fallback="negative", output="reports"))
