"""Files of one run that disagree: the trainer's, DeepSpeed's and accelerate's."""
