# Save as .github/workflows/perfkit.yml, in a repository that holds a perfkit workspace and a requirements.txt
# that installs perfkit. In the repository's settings, set Pages to deploy from GitHub Actions.
name: perfkit nightly

on:
  schedule:
    - cron: "0 14 * * *"
  workflow_dispatch:

concurrency: perfkit-nightly

permissions:
  contents: write
  issues: write
  pages: write
  id-token: write

jobs:
  nightly:
    runs-on: ubuntu-latest
    environment: github-pages
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt

      # A cache is dropped after a week without use. On a runner of your own, keep these folders on its disk instead.
      - uses: actions/cache/restore@v4
        with:
          path: |
            data
            reports
          key: perfkit-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: perfkit-

      - name: Measure, compare and publish
        run: |
          night=$(date -u +%F)
          echo "NIGHT=$night" >> "$GITHUB_ENV"
          perfkit nightly --date "$night"

      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            data
            reports
          key: perfkit-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Commit the ledger
        if: always()
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git add ledger.txt
          git diff --cached --quiet && exit 0
          git commit --message "Update the performance ledger for $NIGHT"
          git pull --rebase
          git push

      - name: File or update the issue
        if: always()
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          body="reports/$NIGHT/issue.md"
          [ -f "$body" ] || exit 0
          gh label create perfkit --force
          number=$(gh issue list --label perfkit --state open --json number --jq '.[0].number // empty')
          if [ -z "$number" ]; then
            gh issue create --label perfkit --title "Performance findings since $NIGHT" --body-file "$body"
          elif ! gh issue view "$number" --json body,comments --jq '.body, .comments[].body' | grep -F "$(head -n 1 "$body")"; then
            gh issue comment "$number" --body-file "$body"
          fi

      - if: always()
        uses: actions/upload-pages-artifact@v3
        with:
          path: reports
      - if: always()
        uses: actions/deploy-pages@v4
