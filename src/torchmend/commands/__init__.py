"""What each command does, as a function: gathers the facts, and has the causes judge them."""
