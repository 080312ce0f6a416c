"""Getting jobs to workers: which pools exist, which one gets a job, and recovering lost jobs."""
