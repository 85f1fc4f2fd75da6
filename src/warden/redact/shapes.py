"""Keys that their vendors make recognisable, by a fixed prefix and alphabet."""

import re
from collections.abc import Iterator

from warden.redact import marks
from warden.redact.sieve import any_of

ALNUM = "[A-Za-z0-9]"
URLSAFE = "[A-Za-z0-9_-]"
HEX = "[0-9a-f]"

# A name, the literal prefixes, and a pattern for the rest that both `re` and RE2 understand.
# Google's OAuth client secrets are left out: desktop programs ship theirs, and need it to log in.
SHAPES = (
    ("1Password service account token", "ops_eyJ", "[A-Za-z0-9_+/=-]{100,}"),
    ("age secret key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58,}"),
    ("Alibaba Cloud access key", "LTAI5t", ALNUM + r"{18}\b"),
    ("Anthropic key", "sk-ant-", "[a-z]{3,6}[0-9]{2}-" + URLSAFE + "{20,}"),
    ("Atlassian token", "ATATT3", "[A-Za-z0-9_=-]{100,}"),
    ("AWS access key", "AKIA ASIA", r"[A-Z0-9]{16}\b"),
    ("AWS Bedrock key", "ABSKQmVkcm9ja", "[A-Za-z0-9+/=]{60,}"),
    ("Brevo key", "xkeysib-", HEX + "{64}-" + ALNUM + "{16,}"),
    ("Buildkite token", "bkua_", HEX + "{40,}"),
    ("CircleCI token", "CCIPAT_", r"\w{50,}"),
    ("Databricks token", "dapi", HEX + r"{32}\b"),
    ("DeepSeek key", "sk-", HEX + r"{32}\b"),
    ("DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", HEX + "{64,}"),
    ("Discord webhook", "discord.com/api/webhooks/", "[0-9]{17,20}/" + URLSAFE + "{60,}"),
    ("Docker Hub token", "dckr_pat_ dckr_oat_", URLSAFE + "{27,}"),
    ("Doppler token", "dp.pt. dp.sa. dp.ct. dp.st.", r"(?:[a-z0-9_-]{2,35}\.)?" + ALNUM + "{40,}"),
    ("Figma token", "figd_", URLSAFE + "{40,}"),
    ("Fly.io token", "fm2_lJ", "[A-Za-z0-9+/=]{100,}"),
    ("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", ALNUM + "{36,}"),
    ("GitHub token", "github_pat_", ALNUM + "{22}_" + ALNUM + "{59,}"),
    ("GitLab token", "glpat- gldt- glrt- glptt-", URLSAFE + r"{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?"),
    ("Google API key", "AIza", URLSAFE + "{35,}"),
    ("Google OAuth token", "ya29.", r"(?:c\.)?" + URLSAFE + "{50,}"),
    ("Grafana token", "glsa_", ALNUM + "{32}_" + HEX + "{8,}"),
    ("Groq key", "gsk_", ALNUM + "{48,}"),
    ("Heroku key", "HRKU-", URLSAFE + "{36,}"),
    ("Hugging Face token", "hf_", ALNUM + "{34,}"),
    ("LangSmith key", "lsv2_pt_ lsv2_sk_", HEX + "{32}_" + HEX + "{10,}"),
    ("Linear key", "lin_api_", ALNUM + "{40,}"),
    ("Netlify token", "nfp_", ALNUM + "{36,}"),
    ("New Relic key", "NRAK-", "[A-Z0-9]{27,}"),
    ("Notion token", "ntn_", "[0-9]{11}" + ALNUM + "{35,}"),
    ("npm token", "npm_", ALNUM + "{36,}"),
    ("OpenAI key", "sk-proj- sk-svcacct- sk-admin-", URLSAFE + "{40,}"),
    ("OpenAI key", "sk-", ALNUM + "{48,}"),
    ("OpenRouter key", "sk-or-v1-", HEX + "{64,}"),
    ("Perplexity key", "pplx-", ALNUM + "{48,}"),
    ("PlanetScale token", "pscale_tkn_ pscale_pw_", URLSAFE + "{32,}"),
    ("Postman key", "PMAK-", HEX + "{24}-" + HEX + "{34,}"),
    ("Pulumi token", "pul-", HEX + "{40,}"),
    ("PyPI token", "pypi-AgE", URLSAFE + "{50,}"),
    ("Replicate token", "r8_", ALNUM + "{37,}"),
    ("RubyGems key", "rubygems_", HEX + "{48,}"),
    ("SendGrid key", "SG.", URLSAFE + r"{22}\." + URLSAFE + "{43,}"),
    ("Sentry token", "sntrys_ sntryu_", "[A-Za-z0-9+/=_]{60,}"),
    ("Shopify token", "shpat_ shpss_ shpca_ shppa_", "[0-9a-fA-F]{32,}"),
    ("Slack token", "xoxb- xoxp- xoxa- xoxs- xoxe- xapp-", "[0-9]{1,14}-[A-Za-z0-9-]{20,}"),
    ("Slack webhook", "hooks.slack.com/services/", "T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/" + ALNUM + "{24,}"),
    ("SonarQube token", "sqp_ squ_ sqa_", HEX + "{40,}"),
    ("Square token", "sq0atp- sq0csp-", URLSAFE + "{22,}"),
    ("Stripe key", "sk_live_ rk_live_ sk_test_ rk_test_", ALNUM + "{24,}"),
    ("Stripe webhook secret", "whsec_", ALNUM + "{32,}"),
    ("Supabase key", "sbp_ sb_secret_", URLSAFE + "{31,}"),
    ("Tailscale key", "tskey-auth- tskey-api- tskey-client-", "[A-Za-z0-9-]{30,}"),
    ("Vault token", "hvs. hvb.", URLSAFE + "{24,}"),
    ("xAI key", "xai-", ALNUM + "{70,}"),
)
PREFIXES = [(prefix.encode(), rest.encode(), name) for name, all, rest in SHAPES for prefix in all.split()]
STARTS = tuple(prefix for prefix, _, _ in PREFIXES)
EXAMPLE = rb"(?i:example|x{8}|your.?(?:key|token|api))|0{12}"


def any_shape() -> bytes:
    """One pattern that matches wherever `find` might."""
    choices = ("(?:{}){}".format("|".join(map(re.escape, all.split())), rest) for _, all, rest in SHAPES)
    return "|".join(choices).encode()


def any_start() -> bytes:
    """A looser `any_shape`, which costs RE2 far less beside other patterns."""
    return any_of(STARTS) + rb"[\w./+=-]{16}"


def _starts_word(data: bytes, start: int) -> bool:
    """Inside a longer word, such as a page of base64, a prefix is chance. An escape before it is no word."""
    before = data[max(0, start - 6) : start]
    return (
        not before[-1:].isalnum() or re.search(rb"(?:\\[nrt]|%\w\w|\\u\w{4}|\[[\d;]*m)\Z", before) is not None
    )


def _is_words(text: bytes) -> bool:
    return (
        re.fullmatch(rb"(?:[A-Z]?[a-z]{2,14}+[_-]?+|[a-z][_-]){4,}", text[:200]) is not None
        and len(set(text)) > 4
    )


def is_firebase_key(data: bytes, start: int) -> bool:
    """Whether it is the key in an app's Firebase settings, which is published with the app."""
    if not data.startswith(b"AIza", start):
        return False
    named = rb"""(?:\bapiKey"?: ?["']|"current_key": ?"|<key>API_KEY</key>\s*<string>)\Z"""
    beside = rb"authDomain|messagingSenderId|mobilesdk_app_id|GCM_SENDER_ID"
    around = data[max(start - 2048, 0) : start + 2048]
    return bool(re.search(named, data[max(start - 60, 0) : start]) and re.search(beside, around))


def find(data: bytes) -> Iterator[tuple[int, int, str]]:
    for prefix, rest, name in PREFIXES:
        if prefix not in data:
            continue
        for found in re.finditer(b"%s(%s)" % (re.escape(prefix), rest), data):
            if (
                _starts_word(data, found.start())
                and not re.search(EXAMPLE, found[0])
                and not _is_words(found[1])
                and not is_firebase_key(data, found.start())
                and not any(marks.find(found[0]))
            ):
                yield found.start(), found.end(), name
