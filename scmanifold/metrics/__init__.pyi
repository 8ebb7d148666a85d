from ._alignment import foscttm as foscttm
from ._alignment import label_accuracy as label_accuracy
from ._alignment import mixing as mixing
from ._denoising import held_out_molecules as held_out_molecules
from ._generation import evenness as evenness
from ._generation import module_coherence as module_coherence
from ._held_out_markers import held_out_markers as held_out_markers
