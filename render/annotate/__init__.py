"""Place a scan's seven keypoints: by models and geometry, or by clicks on a page."""
