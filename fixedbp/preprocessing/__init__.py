"""Data meets a model: prepare its inputs, and match its labels to the model's classes."""

from fixedbp.preprocessing.anomaly_threshold import normal, with_false_alarms, with_normal
from fixedbp.preprocessing.calibration import with_calibration, with_data
from fixedbp.preprocessing.events import (
    background_among,
    streams_of,
    with_events,
    with_false_triggers,
    with_streams_of,
)
from fixedbp.preprocessing.features import with_features, with_labels_of
from fixedbp.preprocessing.head_options import with_head, with_positive_class, with_threshold
from fixedbp.preprocessing.holdout import TEST_SAMPLES
from fixedbp.preprocessing.inputs import inputs, preprocess, read_for
from fixedbp.preprocessing.pixel_check import check_pixel_scaling
from fixedbp.preprocessing.pixel_options import with_pixel_options
from fixedbp.preprocessing.sequences import with_resets
from fixedbp.preprocessing.signals import common_rate, front_of, fronts_for
from fixedbp.preprocessing.targets import check_classes, samples
from fixedbp.preprocessing.task_inference import matched, with_inferred_head
from fixedbp.preprocessing.windows import unlike_training, usable, with_decimals, with_excerpt
