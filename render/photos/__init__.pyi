from .album import Photos as Photos
