"""Discovery: loads the `plugins`, asks their backends for devices (`device_state`), and reads device `specs`."""
