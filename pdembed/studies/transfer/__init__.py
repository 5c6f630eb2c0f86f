"""The transfer study: `plans` say what to fit, the tables measure it, and `findings` and `page` tell it."""
