"""Height from one image: mining, synthetic people, training and evaluation."""
