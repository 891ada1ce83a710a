"""Pack work into fixed capacity, tick by tick, and prove the result in a simulator."""
