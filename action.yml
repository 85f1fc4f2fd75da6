name: Warden contract
description: Check a pull request against the contract of its base branch.
inputs:
  contract:
    description: The contract's file.
    default: contract.yaml
  directory:
    description: The folder to check.
    default: .
  base:
    description: The commit whose contract counts, and that the work is compared with.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  junit:
    description: A file to write the verdict to, as JUnit XML.
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install Warden outside the checked tree
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv warden
        "warden/$([ -d warden/bin ] && echo bin || echo Scripts)/python" -I -m pip install -q "$GITHUB_ACTION_PATH"
    - name: Verify
      shell: bash
      env:
        WARDEN: ${{ runner.temp }}/warden/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/warden
        CONTRACT: ${{ inputs.contract }}
        FOLDER: ${{ inputs.directory }}
        BASE: ${{ inputs.base }}
        JUNIT: ${{ inputs.junit }}
      run: |
        options=(--no-sandbox "--contract=$CONTRACT" "--dir=$FOLDER")
        if [ -n "$BASE" ]; then
          if ! git cat-file -e -- "$BASE^{commit}" 2>/dev/null; then
            git fetch --quiet --no-tags --depth=1 -- origin "$BASE"
            BASE=$(git rev-parse FETCH_HEAD)
          fi
          options+=("--base=$BASE")
        fi
        if [ -n "$JUNIT" ]; then options+=("--junit=$JUNIT"); fi
        "$WARDEN" verify "${options[@]}"
