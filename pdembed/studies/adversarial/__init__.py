"""The adversarial study: `plans` say what to fit, `tables` measure it, `result` and `page` tell it."""
