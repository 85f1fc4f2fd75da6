- id: warden-verify
  name: warden verify
  description: Check the work against contract.yaml.
  entry: warden verify
  language: python
  pass_filenames: false
  always_run: true
  require_serial: true
