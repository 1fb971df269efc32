"""Each detector scores one way in which a channel or an asset can go wrong."""
