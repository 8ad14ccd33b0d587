"""What the person does with a night's work: reading the review, and rejecting a job."""
