"""A batch's stages: validate its file, load its lines as jobs, and write the output."""
