"""The HTML page that a browser gets in place of the application when access is denied."""

from html import escape

from starlette.responses import HTMLResponse

# The page is self-contained, because the application's style sheets require the token too.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)
TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>OmniPulse</title>
<style>
  :root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }}
  body {{ max-width: 32rem; margin: 15vh auto; padding: 0 1rem; overflow-wrap: anywhere; }}
  h1 {{ color: light-dark(#a3266f, #f58cc0); font-size: 1.4rem; }}
  input, button {{ padding: 0.4rem 0.7rem; font: inherit; }}
</style>
<h1>{heading}</h1>
{body}
</html>
"""
TOKEN_FORM = """
<p>Open the link that <code>omnipulse serve</code> printed when it started, or enter the token that
follows <code>?token=</code> in it. Without <code>--token</code>, each start has a new one.</p>
<form action="/"><input name="token" aria-label="Token" placeholder="Token" required autofocus>
<button>Open</button></form>
"""


def create_token_page(has_wrong_token: bool) -> HTMLResponse:
    """Create the page for a missing or wrong token."""
    heading = "That token is not valid" if has_wrong_token else "OmniPulse needs its token"
    return _create_page(401, heading, TOKEN_FORM)


def create_forbidden_page(message: str) -> HTMLResponse:
    """Create the page for a rejected Host or Origin."""
    return _create_page(403, "OmniPulse rejected this request", f"<p>{escape(message)}</p>")


def _create_page(status_code: int, heading: str, body: str) -> HTMLResponse:
    headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY}
    return HTMLResponse(TEMPLATE.format(heading=heading, body=body), status_code, headers)
