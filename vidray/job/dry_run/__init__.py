"""What a job would write, from a sample of its entries."""
