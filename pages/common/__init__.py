"""What pages share: session state and widgets."""
