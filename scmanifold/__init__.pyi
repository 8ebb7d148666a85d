from . import datasets as datasets
from . import metrics as metrics
from . import pl as pl
from . import tl as tl
