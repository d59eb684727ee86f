#!/bin/sh
# Tells deja of a fault and its fix, then asks in other words. Usage: curl.sh [URL]
set -eu
url="${1:-http://127.0.0.1:7341}"
post() { curl --silent --show-error --fail-with-body "$url$1" --data "$2" && echo; }

post /v1/events '{"id":"INC-7","text":"Connection pool exhausted on db-3"}' >/dev/null
post /v1/feedback '{"about":"INC-7","note":"Raised the pool to 200."}' >/dev/null
post /v1/recall '{"text":"out of database connections"}'
