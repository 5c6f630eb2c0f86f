from .audio import ClipRecipe as ClipRecipe
from .corpora import fetch as fetch
from .corpora import read_corpus as read_corpus
from .embeddings import Embeddings as Embeddings
from .embeddings import calibration_draws as calibration_draws
from .embeddings.folds import SpeakerKFold as SpeakerKFold
from .errors import CacheError as CacheError
from .errors import LeakError as LeakError
from .errors import PdembedError as PdembedError

__version__: str
from .cache import load as load
from .cache import merge as merge
from .cache import remove as remove
from .cache import rename_corpus as rename_corpus
from .evaluation.comparison import compare as compare
from .evaluation.fairness import threshold_sweep as threshold_sweep
from .extraction import extract as extract
from .heads import HeadClassifier as HeadClassifier
from .heads import PaperHeadClassifier as PaperHeadClassifier
from .heads import load_model as load_model
from .studies.scoring import cross_evaluate as cross_evaluate
from .studies.scoring import evaluate as evaluate
