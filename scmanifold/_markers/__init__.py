"""Names to markers, markers to genes, and technical channels."""

from .channels import technical_channels
from .features import feature_names, is_genes
from .links import Link, find_links
from .lookup import find_features
from .parse import marker_of

__all__ = ["Link", "feature_names", "find_features", "find_links", "is_genes", "marker_of", "technical_channels"]
