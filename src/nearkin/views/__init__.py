"""Results as people look at them: terminal tables, plots and the HTML report."""
