"""Programs that use the SDK. Run them from the checkout's root, as `python -m examples.demo`."""
