"""Ways to do a gather other than a load for each lane, chosen by what each engine costs."""
