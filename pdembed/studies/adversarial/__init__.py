"""The adversarial study: `plans` say what to fit, `tables` measure it, and `page` tells it."""
