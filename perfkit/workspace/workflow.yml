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
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt

      # The runs and the site live on the branch perfkit-data. Only a branch that does not exist counts as a first night.
      - name: Fetch the history
        id: history
        run: |
          branch=$(git ls-remote origin refs/heads/perfkit-data)
          if [ -n "$branch" ]; then
            git fetch --depth 1 origin +refs/heads/perfkit-data:refs/perfkit/history
            git restore --source refs/perfkit/history --overlay -- .
          fi

      - name: Measure, compare and publish
        run: |
          night=$(date -u +%F)
          echo "NIGHT=$night" >> "$GITHUB_ENV"
          perfkit nightly --date "$night"

      - name: Save the history
        id: saved
        if: always() && steps.history.outcome == 'success'
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          [ -f reports/index.html ] || { echo "No site was written, so nothing is saved."; exit 1; }
          export GIT_INDEX_FILE="$RUNNER_TEMP/history-index"
          git add --force data reports
          parent=()
          if git rev-parse --quiet --verify refs/perfkit/history; then parent=(-p refs/perfkit/history); fi
          commit=$(git commit-tree "${parent[@]}" -m "Add the night of $NIGHT" "$(git write-tree)")
          git push origin "$commit:refs/heads/perfkit-data"

      - name: Commit the ledger
        if: always() && steps.saved.outcome == 'success'
        run: |
          git add ledger.txt
          git diff --cached --quiet && exit 0
          git commit --message "Update the performance ledger for $NIGHT"
          git pull --rebase --autostash
          git push

      - name: File or update the issue
        if: always() && steps.saved.outcome == 'success'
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

      - if: always() && steps.saved.outcome == 'success'
        uses: actions/upload-pages-artifact@v5
        with:
          path: reports
      - if: always() && steps.saved.outcome == 'success'
        uses: actions/deploy-pages@v5
