"""The transfer study: `plans` say what to fit, and `findings` and `page` tell the result."""
