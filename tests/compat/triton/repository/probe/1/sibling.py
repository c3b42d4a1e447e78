WHERE = "beside the model"
