# Writes change.diff: the working tree, new files included, against the point where it left the base.
set -uo pipefail
diff=$MINI_ORK_RUN_DIR/change.diff
limit=200000 # What a prompt holds of one input.

stop() {
  printf '{"verdict": "unverified", "detail": "%s"}\n' "$1"
  exit 0
}
commit() { git rev-parse --quiet --verify --end-of-options "$1^{commit}" 2>/dev/null; }
changes() { git -c core.quotePath=false diff --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ "$@"; }

commit HEAD >/dev/null || stop "There is nothing to compare with. Run this in a git repository that has a commit."
named=$(tr -d '\r`' <"$MINI_ORK_RUN_DIR/kickoff.md" | sed -nE 's/^[Bb]ase: *([^ ]+) *$/\1/p' | head -n 1)
if [ -n "$named" ]; then
  base=$(commit "$named") || stop "The kickoff's Base: line names no branch, tag or commit of this repository."
else
  base=$(commit origin/HEAD || commit main || commit master || commit HEAD)
fi
fork=$(git merge-base "$base" HEAD) || stop "The base shares no history with HEAD. Name another on a Base: line."

# The sandbox hides the home, so git would take its committed files for deleted ones.
changes --find-renames "$fork" -- ':(top,exclude,glob)**/.mini-ork/**' >"$diff" ||
  stop "git diff failed. Its message is in this step's evidence."
# The sandbox hides new files that are named like secrets. They stay out when there is no sandbox too.
private() (
  shopt -s nocasematch
  case /$1 in
    */.mini-ork/* | */.ssh/* | */.aws/* | */.gnupg/*) ;;
    */.env.example | */.env.sample | */.env.template) return 1 ;;
    */.env.* | *.env | *.pem | *.key | *.p12 | *.pfx | *.tfstate) ;;
    */id_rsa | */id_dsa | */id_ecdsa | */id_ed25519) ;;
    */.envrc | */.netrc | */.npmrc | */.pypirc | */.pgpass | */.git-credentials) ;;
    *) return 1 ;;
  esac
)
git ls-files -z --others --exclude-standard --exclude=.mini-ork | while IFS= read -r -d '' file; do
  if ! private "$file" && [ -f "$file" ] && [ -r "$file" ] && ! cmp -s -- "$file" "$MINI_ORK_RUN_DIR/kickoff.md"; then
    changes --no-index -- /dev/null "$file"
  fi
done >>"$diff"

[ -s "$diff" ] || stop "There is no change to review. Name an earlier base in the kickoff, such as Base: HEAD~1"
[ "$(wc -c <"$diff")" -le "$limit" ] || stop "The diff is over $limit bytes. Name a nearer commit on a Base: line."
