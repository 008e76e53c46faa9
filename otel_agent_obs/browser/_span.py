"""The span of a scan."""

from otel_agent_obs import _names
from otel_agent_obs._payload.policy import NO_POLICY
from otel_agent_obs._scopes.engine import Call, innermost
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs.browser._view import PageView


class ScanCall(Call):
    # Jaeger opens its GenAI tab, in place of these attributes, on any span with a gen_ai key.
    carries_conversation = False

    def __init__(self) -> None:
        outer = innermost()
        super().__init__(_names.OBSERVE_PAGE, {}, outer.policy if outer else NO_POLICY)

    def describe(self, view: PageView, url: str) -> None:
        if not self.recording:
            return
        self.set(
            {
                _names.PAGE_ELEMENTS: len(view.elements),
                _names.PAGE_BYTES: len(view.text.encode()),
                _names.PAGE_SKIPPED_FRAMES: len(view.skipped_frames),
                _names.PAGE_FINGERPRINT: settings.digest_key.digest(view.fingerprint.encode()),
            }
        )
        self.inherit_masks()  # A card number that the call typed may be on the page.
        self.capture(_names.PAGE_URL, url)
        self.capture(_names.PAGE_TEXT, view.text)
