name: aptos2019
title: APTOS 2019 Blindness Detection
modality: fundus photography
layout: aptos2019
classes:
  - {code: No_DR, name: No diabetic retinopathy, aliases: ["0"]}
  - {code: Mild, name: Mild diabetic retinopathy, aliases: ["1"]}
  - {code: Moderate, name: Moderate diabetic retinopathy, aliases: ["2"]}
  - {code: Severe, name: Severe diabetic retinopathy, aliases: ["3"]}
  - {code: Proliferative, name: Proliferative diabetic retinopathy, aliases: ["4", Proliferate_DR]}
ordinal: true
questions:
  - {code: referable, name: Referable diabetic retinopathy, positive: [Moderate, Severe, Proliferative]}
licence: The rules of the Kaggle competition, which are reported not to allow redistribution
citation: Asia Pacific Tele-Ophthalmology Society. APTOS 2019 Blindness Detection. Kaggle, 2019
access: To get the data, accept the rules at https://www.kaggle.com/c/aptos2019-blindness-detection and download it there.
recipe:
  image: {crop: fundus}
  augment: {flip: all, rotate: 180}
