"""Making a challenger the champion, if it is no worse."""
