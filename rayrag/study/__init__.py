"""The main job, composed of the workflows below it."""
