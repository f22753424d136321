description: Demo texts, model-written and model-labelled.
model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
reference: films
platforms:
  films: ${cpfe_ray_demo:}/texts/films.csv
  products: ${cpfe_ray_demo:}/texts/products.csv
  chat: ${cpfe_ray_demo:}/texts/chat.csv
  clinic: ${cpfe_ray_demo:}/texts/clinic.csv
