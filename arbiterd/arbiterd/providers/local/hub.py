"""Downloads from the Hugging Face Hub into its usual cache, which other programs share."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from arbiterd.providers.local.reports import Unavailable

_REPORT_SECONDS = 0.5


def files(repo: str) -> dict[str, int]:
    """The size of each file in a repository; 0 where the hub does not say."""
    import huggingface_hub

    with _explained():
        info = huggingface_hub.model_info(repo, files_metadata=True, timeout=15)
    return {each.rfilename: each.size or 0 for each in info.siblings or ()}


def download(repo: str, sizes: Mapping[str, int], progress: Callable[[str], None]) -> Path:
    """Returns the folder that holds the files."""
    import huggingface_hub

    before, shown_at, folder = 0, 0.0, Path()

    class Meter(tqdm):  # type: ignore[type-arg]
        def display(self, *_: Any, **__: Any) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at >= _REPORT_SECONDS:
                shown_at = time.monotonic()
                done, total = before + self.n, max(sum(sizes.values()), before + (self.total or 0), 1)
                progress(f"Downloading {repo}: {done / total:.0%} of {total / 1e6:,.0f} MB")

    for name in sizes:
        with _explained():
            path = Path(huggingface_hub.hf_hub_download(repo, name, tqdm_class=Meter))
        before += path.stat().st_size
        folder = path.parents[name.count("/")]
    return folder


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise Unavailable("It is gated: accept its terms on the hub, then run `hf auth login`.") from None
    except errors.RepositoryNotFoundError:
        raise Unavailable(
            "The hub has no such public model. For a private one, run `hf auth login`."
        ) from None
    except errors.HfHubHTTPError as error:
        raise Unavailable(f"The hub refused the download (HTTP {error.response.status_code}).") from None
    except Exception as error:  # The hub's HTTP and storage libraries share no base class.
        raise Unavailable(f"The download failed: {str(error).strip().rstrip('.') or repr(error)}.") from None
