name: Mac

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

# Two jobs, so that a failing test does not hide whether the app works.
jobs:
  test:
    runs-on: macos-15 # Apple Silicon
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: make test

  app:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: make app
      - name: Run the doctor from the disk image, with the build's libraries gone
        run: |
          rm -rf build
          hdiutil attach dist/Hunch-*.dmg -readonly -nobrowse -mountpoint "$RUNNER_TEMP/Hunch"
          cd "$RUNNER_TEMP"
          Hunch/Hunch.app/Contents/MacOS/hunch doctor
      - uses: actions/upload-artifact@v6
        with:
          name: Hunch
          path: dist/Hunch-*.dmg
          if-no-files-found: error
          compression-level: 0
