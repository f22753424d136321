from tests.isolation import keep_ray_on_loopback

keep_ray_on_loopback()
