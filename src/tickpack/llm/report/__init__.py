"""Views of schedules, simulations and plans. They only observe."""
