"""What the usual crashes mean."""

import re

from preflight import Trial

_CAUSES = {
    r"No module named '([\w.]+)'": "the job's Python lacks `{}`: install it there, or activate the right environment",
    r"undefined symbol|cannot open shared object": "a package was built for another torch or CUDA: reinstall it",
    r"unrecognized arguments: (\S+)|not used by the HfArgumentParser: \['([^']+)": "the trainer has no flag {}",
    r"the following arguments are required: (.+)": "the trainer needs {}",
    r"unexpected keyword argument '(\w+)'": "`{}` is not an argument in the installed version of that library",
    r"No such file or directory: '([^']+)'": "{} does not exist; a relative path starts at the job's working folder",
    r"(\S+): (?:command )?not found$": "`{}` is not on the job's PATH",
    r"index out of range in self|srcIndex < srcSelectDimSize": "a token or position is beyond its embedding table: "
    "the tokenizer and the model differ, or the rows are too long",
    r"Target -?\d+ is out of bounds|t < n_classes": "a label is beyond the model's number of classes",
    r"device-side assert": "an index is out of range on the GPU; CUDA_LAUNCH_BLOCKING=1 shows where",
    r"shapes cannot be multiplied|size mismatch|must match the size of tensor": "the model and its data, "
    "or two layers, disagree on a size",
    r"stack expects each tensor to be equal size": "the rows of a batch differ in length, and nothing pads them",
    r"to be on the same device": "the model and the batch, or two parts of the model, are on different devices",
    r"must have the same dtype|expected scalar type": "the model and the batch differ in precision",
    r"does not require grad": "nothing that leads to the loss is trainable: all is frozen, or the loss was detached",
    r"Attempting to unscale FP16": "fp16 mixed precision needs its trainable weights in fp32",
    r"Expected to have finished reduction": "some weights get no gradient; freeze them, or set find_unused_parameters",
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs": "the code asks for CUDA, which this torch cannot use here",
    r"no kernel image": "this build of torch, or of an extension, has no kernels for this GPU",
    r"invalid device ordinal": "more processes were started than there are visible GPUs",
    r"(?i:address already in use)|EADDRINUSE": "another job holds the port; choose another with --master_port",
    r"[Bb]us error|unable to (?:write to file|allocate shared memory)": "/dev/shm is too small for the workers",
    r"No space left on device": "a disk is full",
    r"GatedRepoError|gated repo": "the model is gated: accept its terms, and log in with `hf auth login`",
    r"Can't (?:pickle|get) local object": "spawned workers need their dataset and collator at a module's top level",
    r"signal 11|Segmentation fault|SIGSEGV": "native code crashed; PYTHONFAULTHANDLER=1 shows where",
}


def cause_of(trial: Trial) -> str | None:
    """The error itself is asked first, since the output may hold harmless warnings."""
    for text in (trial.detail, *reversed(trial.output[-3:])):
        for sign, cause in _CAUSES.items():
            if match := re.search(sign, text):
                return cause.format(*filter(None, match.groups()))
    return None
