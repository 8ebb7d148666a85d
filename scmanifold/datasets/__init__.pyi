from ._simulation import simulate as simulate
from ._triana import triana2021 as triana2021
from ._velten import velten2017 as velten2017
