"""Models that come with vidray, for --model."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from .clip import Batch, as_thwc
from .errors import JobError
from .film_strip import as_image, encoded
from .redaction import scrub
from .settings import Pixels
from .storage.refusals import NoAnswer

try:
    import openai
except ImportError:
    raise ImportError("vidray.models needs the package openai, which vidray's extra `caption` installs") from None

_KEY_VARIABLE = "OPENAI_API_KEY"
_PROMPT = (
    "These are frames of one video clip. Describe the clip in a few sentences: what is shown, what happens, and how "
    "the camera moves. Answer with the description alone, and do not mention frames or times."
)
_RETRIES = 4  # the client backs off for about 7 s in all, and obeys Retry-After
_BUSY = (408, 409, 429, 502, 503, 504)
_REFUSALS = (401, 403, 404)  # of the key, or of the model's name


class Caption:
    """Asks a server that speaks OpenAI's chat API, such as vLLM's, for each clip's caption.

    Args:
        url: The API's address, such as http://localhost:8000/v1.
        name: The model, as the server calls it.
        prompt: What is asked, after the frames.
        max_tokens: The longest answer. One that is cut off counts as an error.
        concurrency: How many requests are open at once, from each node.
    """

    version = "1"
    concurrency = 16
    on_gpu = False
    _running_options = ("url",)

    def __init__(
        self,
        url: str,
        name: str,
        prompt: str = _PROMPT,
        max_tokens: int = 512,
        concurrency: int = concurrency,
        *,
        api_key: str | None = None,
    ) -> None:
        if not str(url).startswith(("http://", "https://")):
            raise ValueError("url must be an address such as http://localhost:8000/v1")
        self._key = api_key or os.environ.get(_KEY_VARIABLE)
        # The client insists on a key, and a server without one takes any.
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", max_retries=_RETRIES)
        self._server = f"the server at {url}"
        self._prompt = str(prompt)
        self._request: dict[str, Any] = {"model": str(name), "max_tokens": max_tokens, "temperature": 0}
        self._threads = ThreadPoolExecutor(concurrency, "caption")
        self._spared: dict[Any, str] = {}  # the answers of a call that raised, whose clips will come again

    @staticmethod
    def _options_from_the_driver() -> dict[str, str]:
        return {"api_key": os.environ[_KEY_VARIABLE]} if os.environ.get(_KEY_VARIABLE) else {}

    def __call__(self, batch: Batch) -> dict[str, list[str]]:
        keys = [(int(batch.video_ids[clip]), batch.frame_numbers[clip].tobytes()) for clip in range(len(batch))]

        def caption(clip: int) -> str:
            return self._spared.pop(keys[clip], None) or self._ask(self._message(batch, clip))

        answers = [self._threads.submit(caption, clip) for clip in range(len(batch))]
        wait(answers)
        if any(answer.exception() for answer in answers):
            self._spared |= {key: own.result() for key, own in zip(keys, answers, strict=True) if not own.exception()}
        return {"caption": [answer.result() for answer in answers]}

    def _message(self, batch: Batch, clip: int) -> dict[str, Any]:
        """Each real frame comes after its time, which counts from the clip's first."""
        pixels = Pixels(**batch._pixels or {})
        is_real = batch.frame_numbers[clip] >= 0
        times = batch.timestamps[clip][is_real]
        content: list[dict[str, Any]] = []
        for frame, time in zip(as_thwc(batch.frames[clip], pixels.layout)[is_real], times - times.min(), strict=True):
            jpeg = base64.b64encode(encoded(as_image(frame, pixels), "JPEG")).decode()
            content.append({"type": "text", "text": f"At {time:.2f} s:"})
            content.append({"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}})
        return {"role": "user", "content": [*content, {"type": "text", "text": self._prompt}]}

    def _ask(self, message: Any) -> str:
        try:
            choice = self._client.chat.completions.create(messages=[message], **self._request).choices[0]
        except openai.APIError as error:
            raise self._blame(error) from None
        if choice.finish_reason == "length":
            raise ValueError(f"the answer was cut off at max_tokens={self._request['max_tokens']}")
        text = (choice.message.content or "").strip()
        if not text or choice.finish_reason == "content_filter":
            raise ValueError(f"the answer is empty or withheld (finish_reason: {choice.finish_reason})")
        return text

    def _blame(self, error: openai.APIError) -> Exception:
        """An outage, a reason to stop the job, or this clip's error. A server may quote the key in its reply."""
        cause = scrub(str(error), {"api_key": self._key or ""}).rstrip(".")
        status = getattr(error, "status_code", None)
        if self._is_silence(error) or (isinstance(error, openai.InternalServerError) and self._is_down()):
            return NoAnswer(f"{self._server} does not answer: {cause}")
        if status in _REFUSALS:
            return JobError(f"{self._server} refuses; check url, name and {_KEY_VARIABLE}: {cause}")
        return ValueError(cause)

    def _is_silence(self, error: openai.APIError) -> bool:
        return isinstance(error, openai.APIConnectionError) or getattr(error, "status_code", None) in _BUSY

    def _is_down(self) -> bool:
        """A server error may be one clip's. It is not if the server cannot even list its models."""
        try:
            self._client.with_options(max_retries=0).models.list()
        except openai.APIError as error:
            return self._is_silence(error) or getattr(error, "status_code", None) == 500
        return False
